#include "random/case.h"

void case_pack(struct trial *trial)
{
    int least = ON_MPICH_3 ? 1 : 0; /* it unpacks an element even for a count of 0 */
    int count = choose(&trial->own, least, one_in(&trial->own, 2) ? 3 : 500), skip = choose(&trial->own, 0, 9);
    MPI_Datatype type = trial_type(trial, &trial->own, &count, 64 << 10);
    int room = skip + count * (int)type_facts(type).size + choose(&trial->own, 0, 9), position = skip;
    struct operand *spread = trial_operand(trial, type, count, MPI_DATATYPE_NULL);
    struct operand *packed = trial_operand(trial, MPI_BYTE, room, MPI_DATATYPE_NULL);
    if (one_in(&trial->own, 2)) {
        struct operation *operation = trial_operation(trial, "pack", spread, packed);
        operation_done(operation, MPI_Pack(spread->origin, count, type, packed->origin, room, &position, trial->comm));
    } else {
        struct operation *operation = trial_operation(trial, "unpack", packed, spread);
        operation_done(operation,
                       MPI_Unpack(packed->origin, room, &position, spread->origin, count, type, trial->comm));
    }
    note(trial, "position", position);
}

/* Every rank makes the same mistake, in a call that then fails on its own. */
void case_invalid(struct trial *trial)
{
    enum { COUNT, NULL_TYPE, UNCOMMITTED, NULL_COMM, PEER, TAG, OPERATOR } fault = choose(&trial->all, COUNT, OPERATOR);
    int count = one_in(&trial->all, 50) ? LARGE_BYTES / 4 : 16, call = choose(&trial->all, 0, fault <= PEER ? 7 : 5);
    struct operand *in = trial_operand(trial, MPI_FLOAT, count, MPI_FLOAT);
    struct operand *out = trial_operand(trial, MPI_FLOAT, count, MPI_FLOAT);
    MPI_Datatype type = fault == NULL_TYPE ? MPI_DATATYPE_NULL : MPI_FLOAT;
    MPI_Comm comm = fault == NULL_COMM ? MPI_COMM_NULL : trial->comm;
    if (fault != NULL_COMM && (fault == OPERATOR || call > 5))
        comm = trial->twin; /* after a collective has failed, all of its communicator's are staged */
    MPI_Request request;
    if (fault == UNCOMMITTED)
        OK(MPI_Type_contiguous(1, MPI_FLOAT, &type));
    count = fault == COUNT ? -1 : count;
    int peer = fault == PEER ? trial->size : (trial->rank + 1) % trial->size, tag = fault == TAG ? -7 : 3, rc;
    work_enter_call();
    if (fault == OPERATOR)
        rc = MPI_Allreduce(in->origin, out->origin, count, type, call % 2 ? MPI_BAND : MPI_OP_NULL, comm);
    else if (call < 2)
        rc = (call ? MPI_Ssend : MPI_Send)(in->origin, count, type, peer, tag, comm);
    else if (call == 2)
        rc = MPI_Isend(in->origin, count, type, peer, tag, comm, &request);
    else if (call == 3)
        rc = MPI_Recv(out->origin, count, type, peer, tag, comm, MPI_STATUS_IGNORE);
    else if (call == 4)
        rc = MPI_Irecv(out->origin, count, type, peer, tag, comm, &request);
    else if (call == 5)
        rc = MPI_Sendrecv(in->origin, count, type, peer, tag, out->origin, count, type, peer, tag, comm,
                          MPI_STATUS_IGNORE);
    else if (call == 6 || fault <= NULL_TYPE) /* MPICH crashes in a reduction with a negative count or no type */
        rc = MPI_Bcast(out->origin, count, type, fault == PEER ? peer : 0, comm);
    else
        rc = MPI_Reduce(in->origin, out->origin, count, type, MPI_SUM, fault == PEER ? peer : 0, comm);
    work_leave_call();
    note(trial, "mistake", fault * 10 + call);
    note(trial, "class", class_of(rc));
    if (fault == UNCOMMITTED)
        OK(MPI_Type_free(&type));
}
