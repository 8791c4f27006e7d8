#include "pack/temporary.h"

static struct buffer run_at(char *data, size_t bytes)
{
    static const struct shape no_tables;
    return (struct buffer){
        .origin = data, .shape = &no_tables, .part = shape_run(bytes), .bytes = bytes, .contiguous = data};
}

bool temporary_take_device(struct temporary *temporary, struct cuda_context *cuda, size_t bytes)
{
    struct memory memory;
    if (scratch_take(cuda, bytes, &temporary->scratch) != STATUS_OK)
        return false;
    scratch_describe(&temporary->scratch, &memory);
    if (memory.kind != MEMORY_DEVICE) {
        scratch_give(&temporary->scratch);
        return false;
    }
    temporary->buffer = run_at(temporary->scratch.data, bytes);
    temporary->buffer.place = BUFFER_DEVICE;
    temporary->buffer.memory = memory;
    temporary->buffer.cuda = cuda;
    return true;
}

enum status temporary_take_host(struct temporary *temporary, struct cuda_context *cuda, size_t bytes)
{
    enum status status = pool_take(cuda, bytes, &temporary->block);
    if (status == STATUS_OK)
        temporary->buffer = run_at(temporary->block.data, bytes);
    return status;
}

void temporary_give(struct temporary *temporary)
{
    if (!temporary->buffer.contiguous)
        return;
    scratch_give(&temporary->scratch);
    pool_give(&temporary->block);
    temporary->buffer = (struct buffer){0};
}
