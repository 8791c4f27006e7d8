/*
 * The runs of one allocation, in address order, make a shape of their own: neighbours merge and equally spaced ones
 * fold, so a reversal, a transposition or a permutation of an array comes out as one copy. That shape is moved to or
 * from a scratch block, and the CPU does the shuffling. A download may read gaps, so runs that are close together come
 * in one span; an upload must not write them.
 */
#include "pack/pack_sorted.h"

#include "base/array.h"
#include "base/tuning.h"
#include "cuda/pool.h"
#include "pack/pack_copies.h"
#include "pack/pack_kernel.h"
#include "pack/region.h"

/* A batch is listed window by window, until it has reached one of these. */
#define WINDOW ((size_t)64 << 10)

/* Downloading a gap of this size takes about as long as one more call. No unmapped range is as small. */
#define GAP_MAX (REGION_GRANULE - 1)
#define SPANS_MAX (PACK_BATCH_BYTES + WINDOW)

struct run {
    uintptr_t address;
    char *packed;
    uint32_t size;
    uint32_t scratch; /* its offset in the scratch block */
};

struct sorted_runs {
    const struct pack *pack;
    char *packed; /* of the window being listed */
    struct run *runs;
    size_t count, room;
};

static enum status list_strip(void *context, const struct strip *strip, const struct memory *region)
{
    struct sorted_runs *batch = context;
    if (!memory_on_device(region)) {
        strip_move_on_host(strip, batch->packed, batch->pack->unpacking);
        return STATUS_OK;
    }
    if (!ARRAY_RESERVE(batch->runs, batch->room, batch->count + strip->rows.count * strip->slices.count))
        return status_no_memory("the blocks of a datatype");
    for (struct strip slice = *strip; slice.slices.count > 0; strip_advance(&slice, &slice.slices, 1))
        for (struct strip row = slice; row.rows.count > 0; strip_advance(&row, &row.rows, 1))
            batch->runs[batch->count++] = (struct run){row.address, batch->packed + row.packed, (uint32_t)row.width, 0};
    return STATUS_OK;
}

static int compare_runs(const void *left, const void *right)
{
    uintptr_t a = ((const struct run *)left)->address, b = ((const struct run *)right)->address;
    return (a > b) - (a < b);
}

static void sort_runs(struct run *runs, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (runs[i].address < runs[i - 1].address) {
            qsort(runs, count, sizeof *runs, compare_runs);
            return;
        }
    }
}

/*
 * Lists the spans that cover as many leading runs as lie in `region` and fit the scratch block, and gives each run its
 * place there. Returns their number.
 */
static size_t list_spans(struct run *runs, size_t count, const struct memory *region, size_t gap_max,
                         struct shape *shape, struct shape_list *spans)
{
    uintptr_t low = runs[0].address, high = low;
    size_t used = 0, taken = 0;
    for (; taken < count && memory_holds(region, runs[taken].address, runs[taken].size); taken++) {
        struct run *run = &runs[taken];
        if (run->address > high + gap_max) {
            shape_append(shape, spans, (struct shape_part){(int64_t)low, high - low, SHAPE_RUN});
            used += high - low;
            low = high = run->address;
        }
        if (used + (run->address + run->size - low) > SPANS_MAX)
            break;
        run->scratch = (uint32_t)(used + (run->address - low));
        high = run->address + run->size > high ? run->address + run->size : high;
    }
    shape_append(shape, spans, (struct shape_part){(int64_t)low, high - low, SHAPE_RUN});
    return taken;
}

static enum status move_through_scratch(struct pack *spans, const struct run *runs, size_t count)
{
    struct pool_block scratch = {0};
    enum status status = pool_take(spans->cuda, spans->range.length, &scratch);
    if (status != STATUS_OK)
        return status;
    spans->packed = scratch.data;
    for (size_t i = 0; spans->unpacking && i < count; i++)
        memcpy(scratch.data + runs[i].scratch, runs[i].packed, runs[i].size);

    if (!(pack_kernel_pays(spans, false) && pack_kernel_queue(spans)))
        status = pack_copies_queue(spans, pack_direction(spans));
    status = stream_settle(spans->cuda, status);

    for (size_t i = 0; status == STATUS_OK && !spans->unpacking && i < count; i++)
        memcpy(runs[i].packed, scratch.data + runs[i].scratch, runs[i].size);
    pool_give(&scratch);
    return status;
}

/* Moves some leading runs, at least one, and says how many. */
static enum status move_leading(struct run *runs, size_t count, bool unpacking, size_t *moved)
{
    struct regions regions = {0};
    struct shape shape = {0};
    struct shape_list list = {0};
    struct pack spans = {.range.shape = &shape, .unpacking = unpacking, .memory = region_of(&regions, runs[0].address)};
    if (!memory_on_device(spans.memory) || !memory_holds(spans.memory, runs[0].address, runs[0].size))
        return region_overrun(spans.memory);

    *moved = list_spans(runs, count, spans.memory, unpacking ? 0 : GAP_MAX, &shape, &list);
    spans.range.part = shape_join(&shape, &list);
    spans.range.length = spans.range.part.size;
    enum status status = shape_seal(&shape);
    if (status == STATUS_OK)
        status = cuda_for(spans.memory, &spans.cuda);
    if (status == STATUS_OK)
        status = move_through_scratch(&spans, runs, *moved);
    shape_free(&shape);
    return status;
}

static enum status move_batch(struct sorted_runs *batch)
{
    enum status status = STATUS_OK;
    sort_runs(batch->runs, batch->count);
    for (size_t done = 0, moved = 0; done < batch->count && status == STATUS_OK; done += moved)
        status = move_leading(batch->runs + done, batch->count - done, batch->pack->unpacking, &moved);
    batch->count = 0;
    return status;
}

enum status pack_sorted_move(const struct pack *pack)
{
    struct sorted_runs batch = {.pack = pack};
    struct shape_range window = pack->range;
    enum status status = STATUS_OK;
    for (size_t done = 0, moved = 0; done < pack->range.length && status == STATUS_OK;) {
        window.offset = pack->range.offset + done;
        window.length = pack->range.length - done < WINDOW ? pack->range.length - done : WINDOW;
        batch.packed = pack->packed + done;
        status = region_walk(&window, pack->memory, list_strip, &batch);
        done += window.length;
        if (status == STATUS_OK &&
            (done == pack->range.length || done - moved >= PACK_BATCH_BYTES || batch.count >= PACK_BATCH_RUNS)) {
            status = move_batch(&batch);
            moved = done;
        }
    }
    free(batch.runs);
    return status;
}
