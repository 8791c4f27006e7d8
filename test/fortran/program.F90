! Device arrays through one Fortran binding, chosen by BINDING_mpif, BINDING_mpi or BINDING_f08.
#ifdef BINDING_f08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define SOURCE_OF(status) status%MPI_SOURCE
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define SOURCE_OF(status) status(MPI_SOURCE)
#endif

module device
    use iso_c_binding
    implicit none
    integer, parameter :: n = 16

    interface
        integer(c_int) function cuInit(flags) bind(c, name="cuInit")
            import
            integer(c_int), value :: flags
        end function
        integer(c_int) function retain(context, ordinal) bind(c, name="cuDevicePrimaryCtxRetain")
            import
            type(c_ptr) :: context
            integer(c_int), value :: ordinal
        end function
        integer(c_int) function set_current(context) bind(c, name="cuCtxSetCurrent")
            import
            type(c_ptr), value :: context
        end function
        integer(c_int) function allocate_bytes(address, bytes) bind(c, name="cuMemAlloc_v2")
            import
            type(c_ptr) :: address
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function upload(to, from, bytes) bind(c, name="cuMemcpyHtoD_v2")
            import
            integer(c_int) :: to(*), from(*)
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function download(to, from, bytes) bind(c, name="cuMemcpyDtoH_v2")
            import
            integer(c_int) :: to(*), from(*)
            integer(c_size_t), value :: bytes
        end function
    end interface

contains
    subroutine expect(condition, what)
        logical :: condition
        character(*) :: what
        if (condition) return
        print *, "failed: ", what
        error stop 1
    end subroutine

    subroutine device_start()
        type(c_ptr) :: context
        call expect(cuInit(0) == 0, "cuInit")
        call expect(retain(context, 0) == 0, "cuDevicePrimaryCtxRetain")
        call expect(set_current(context) == 0, "cuCtxSetCurrent")
    end subroutine

    subroutine device_allocate(array)
        integer, pointer, contiguous :: array(:)
        type(c_ptr) :: address
        call expect(allocate_bytes(address, 4_c_size_t * n) == 0, "cuMemAlloc")
        call c_f_pointer(address, array, [n])
    end subroutine

    function ramp(first)
        integer :: first, ramp(n), i
        ramp = [(first + i, i = 1, n)]
    end function

    subroutine fill(array, first)
        integer :: array(n), first
        call expect(upload(array, ramp(first), 4_c_size_t * n) == 0, "cuMemcpyHtoD")
    end subroutine

    subroutine expect_array(array, wanted, what)
        integer :: array(n), wanted(n), found(n)
        character(*) :: what
        call expect(download(found, array, 4_c_size_t * n) == 0, "cuMemcpyDtoH")
        call expect(all(found == wanted), what)
    end subroutine
end module

program bindings
    use device
#if defined(BINDING_f08)
    use mpi_f08
#elif defined(BINDING_mpi)
    use mpi
#endif
    implicit none
#ifdef BINDING_mpif
    include 'mpif.h'
#endif
    integer, pointer, contiguous :: a(:), b(:)
    integer :: rank, other, e
    character(16) :: part

    call MPI_Init(e)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    other = 1 - rank
    call device_start()
    call device_allocate(a)
    call device_allocate(b)

    call reduce()
    if (command_argument_count() == 0) then
        call exchange()
        call restart()
        call from_bottom()
        call with_a_type_for_each_rank()
#ifdef BINDING_f08
        if (MPI_SUBARRAYS_SUPPORTED) call section()
#endif
    else
        call get_command_argument(1, part)
        if (part /= 'reductions') error stop 'no such case'
    end if
    call MPI_Finalize(e)

contains
    subroutine reduce()
        call fill(a, 100 * rank)
        call MPI_Allreduce(a, b, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
        call expect_array(b, ramp(0) + ramp(100), "MPI_Allreduce")
        call MPI_Allreduce(MPI_IN_PLACE, a, n, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, e)
        call expect_array(a, ramp(100), "MPI_IN_PLACE")
    end subroutine

    subroutine exchange()
        HANDLE(MPI_Request) :: requests(2)
        STATUS(status)
        integer :: which, count, round
        call fill(a, 100 * rank)
        call MPI_Irecv(b, n, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, requests(1), e)
        call MPI_Isend(a, n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2), e)
        call MPI_Wait(requests(1), status, e)
        call MPI_Get_count(status, MPI_INTEGER, count, e)
        call expect(count == n .and. SOURCE_OF(status) == other, "the status")
        call expect_array(b, ramp(100 * other), "MPI_Irecv")

        call MPI_Iallreduce(MPI_IN_PLACE, b, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), e)
        do round = 1, 2
            call MPI_Waitany(2, requests, which, status, e)
        end do
        call expect(requests(1) == MPI_REQUEST_NULL .and. requests(2) == MPI_REQUEST_NULL, "the requests are null")
        call expect_array(b, ramp(0) + ramp(100), "MPI_Iallreduce")
    end subroutine

    subroutine restart()
        HANDLE(MPI_Request) :: requests(2)
        integer :: round
        call MPI_Recv_init(b, n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1), e)
        call MPI_Send_init(a, n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2), e)
        do round = 1, 3
            call fill(a, 100 * rank + round)
            call MPI_Startall(2, requests, e)
            call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
            call expect_array(b, ramp(100 * other + round), "a persistent request")
        end do
        call MPI_Request_free(requests(1), e)
        call MPI_Request_free(requests(2), e)
        call expect(requests(1) == MPI_REQUEST_NULL, "a freed request is null")
    end subroutine

    subroutine from_bottom()
        HANDLE(MPI_Datatype) :: both
        integer(MPI_ADDRESS_KIND) :: addresses(2)
        call fill(a, 100 * rank)
        call fill(b, 100 * rank + 50)
        call MPI_Get_address(a, addresses(1), e)
        call MPI_Get_address(b, addresses(2), e)
        call MPI_Type_create_hindexed(2, [n, n], addresses, MPI_INTEGER, both, e)
        call MPI_Type_commit(both, e)
        call MPI_Bcast(MPI_BOTTOM, 1, both, 1, MPI_COMM_WORLD, e)
        call MPI_Type_free(both, e)
        call expect_array(a, ramp(100), "MPI_BOTTOM, first array")
        call expect_array(b, ramp(150), "MPI_BOTTOM, second array")
    end subroutine

    subroutine with_a_type_for_each_rank()
        HANDLE(MPI_Request) :: request
        HANDLE(MPI_Datatype) :: types(2)
        integer :: counts(2), offsets(2), wanted(n), i
        types = MPI_INTEGER
        counts = n / 2
        offsets = [0, 2 * n]
        call fill(a, 100 * rank)
        call MPI_Ialltoallw(a, counts, offsets, types, b, counts, offsets, types, MPI_COMM_WORLD, request, e)
        call MPI_Wait(request, MPI_STATUS_IGNORE, e)
        wanted = [(rank * n / 2 + i, i = 1, n / 2), (100 + rank * n / 2 + i, i = 1, n / 2)]
        call expect_array(b, wanted, "MPI_Ialltoallw")
    end subroutine

#ifdef BINDING_f08
    subroutine section()
        integer :: wanted(n)
        call fill(a, 100 * rank)
        call MPI_Bcast(a(1:n:2), n / 2, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
        wanted = ramp(100 * rank)
        wanted(1:n:2) = wanted(1:n:2) - 100 * rank
        call expect_array(a, wanted, "an array section")
    end subroutine
#endif
end program
