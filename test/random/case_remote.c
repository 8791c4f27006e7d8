#include "random/case.h"

/* A type whose data lies at or after its origin, in elements that do not interleave. */
static MPI_Datatype choose_forward_type(struct trial *trial, int *count)
{
    struct type_facts facts;
    MPI_Datatype type;
    do {
        trial_free_types(trial);
        *count = choose(&trial->all, 1, one_in(&trial->all, 2) ? 3 : 200);
        facts = type_facts(type = trial_type(trial, &trial->all, count, 16 << 10));
    } while (facts.true_lower < 0 || facts.extent < facts.true_extent);
    return type;
}

/* Each rank accesses the next one's window once, between two fences or under a lock. */
void case_window(struct trial *trial)
{
    enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE } access = choose(&trial->all, PUT, GET_ACCUMULATE);
    int count = choose(&trial->all, 1, 300), next = (trial->rank + 1) % trial->size;
    MPI_Datatype small = access >= ACCUMULATE ? MPI_INT : MPI_DATATYPE_NULL;
    MPI_Datatype type = access >= ACCUMULATE ? MPI_INT : choose_forward_type(trial, &count);
    struct type_facts facts = type_facts(type);
    int bytes = (int)(facts.true_lower + facts.true_extent + (count - 1) * facts.extent);
    struct operand *exposed = trial_operand(trial, MPI_BYTE, bytes + 16, small);
    struct operand *in = trial_operand(trial, type, count, small), *out = trial_operand(trial, type, count, small);
    struct operation *operation = trial_operation(trial, "window", in, out);
    bool locked = one_in(&trial->all, 2);

    MPI_Win window;
    char *base = exposed->origin + -exposed->origin_at % 16; /* MPICH misplaces a window that is not aligned */
    OK(MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, trial->comm, &window));
    OK(MPI_Win_fence(locked ? MPI_MODE_NOSUCCEED : 0, window));
    if (locked)
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window));
    if (access == PUT)
        OK(MPI_Put(in->origin, count, type, next, 0, count, type, window));
    else if (access == GET)
        OK(MPI_Get(out->origin, count, type, next, 0, count, type, window));
    else if (access == ACCUMULATE)
        OK(MPI_Accumulate(in->origin, count, type, next, 0, count, type, MPI_SUM, window));
    else
        OK(MPI_Get_accumulate(in->origin, count, type, out->origin, count, type, next, 0, count, type, MPI_MAX,
                              window));

    /* On a window in device memory, each synchronisation starts a transfer of its own. */
    if (exposed->area.kind <= KIND_PINNED) {
        work_leave_call();
        work_hold_later();
    }
    operation_done(operation, locked ? MPI_Win_unlock(next, window) : MPI_Win_fence(0, window));
    work_enter_call();
    if (locked) {
        OK(MPI_Barrier(trial->comm));
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, trial->rank, 0, window));
        OK(MPI_Win_unlock(trial->rank, window));
    }
    operation_done(trial_operation(trial, "exposed", NULL, exposed), MPI_SUCCESS);
    work_enter_call();
    OK(MPI_Win_free(&window));
    work_leave_call();
}

/* Each rank writes a part of a file, and reads the next one's. */
void case_file(struct trial *trial, const char *path)
{
    int write_form = choose(&trial->all, 0, 2), read_form = choose(&trial->all, 0, 2);
    int count = choose(&trial->all, 1, 40), runs = choose(&trial->all, 1, 50), stride = choose(&trial->all, 3, 5);
    MPI_Datatype type; /* MPICH aborts on many of the random ones */
    OK(MPI_Type_vector(runs, 3, stride, MPI_FLOAT, &type));
    type = trial_keep(trial, type);
    MPI_Offset part = count * type_facts(type).size, own = trial->rank * part;
    MPI_Offset next = (trial->rank + 1) % trial->size * part;
    struct operand *in = trial_operand(trial, type, count, MPI_DATATYPE_NULL);
    struct operand *out = trial_operand(trial, type, count, MPI_DATATYPE_NULL);

    MPI_File file;
    OK(MPI_File_open(trial->comm, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                     &file));
    struct operation *operation = trial_operation(trial, "write", in, NULL);
    operation->pending.alone = true; /* some of MPICH's calls on arrays never complete a file request */
    if (write_form == 0)
        operation_started(operation,
                          MPI_File_iwrite_at(file, own, in->origin, count, type, &operation->pending.request));
    else
        operation_done(operation, (write_form == 1 ? MPI_File_write_at : MPI_File_write_at_all)(
                                      file, own, in->origin, count, type, &operation->status));
    trial_complete(trial);
    OK(MPI_Barrier(trial->comm));

    operation = trial_operation(trial, "read", NULL, out);
    operation->pending.alone = true;
    if (read_form == 0)
        operation_started(operation,
                          MPI_File_iread_at(file, next, out->origin, count, type, &operation->pending.request));
    else
        operation_done(operation, (read_form == 1 ? MPI_File_read_at : MPI_File_read_at_all)(
                                      file, next, out->origin, count, type, &operation->status));
    trial_complete(trial);
    note(trial, "length", count_of(&operation->status, MPI_BYTE));
    OK(MPI_File_close(&file));
}
