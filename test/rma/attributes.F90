! MPI_WIN_GET_ATTR on a device window, through mpi_f08 if MPI_F08 is defined and else through the mpi module.
! With an argument, the window is expected to be separate.
program attributes
#ifdef MPI_F08
    use mpi_f08
#else
    use mpi
#endif
    use, intrinsic :: iso_c_binding
    implicit none

    interface
        type(c_ptr) function device_bytes(count) bind(c)
            import :: c_ptr, c_int
            integer(c_int), value :: count
        end function
    end interface

#ifdef MPI_F08
    type(MPI_Win) :: win
#else
    integer :: win
#endif
    type(c_ptr) :: address
    integer, pointer, contiguous :: memory(:)
    integer(MPI_ADDRESS_KIND) :: value
    integer :: error, model
    logical :: found

    call MPI_Init(error)
    model = merge(MPI_WIN_SEPARATE, MPI_WIN_UNIFIED, command_argument_count() > 0)
    address = device_bytes(64)
    call c_f_pointer(address, memory, [16])
    call MPI_Win_create(memory, 64_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, error)
    call MPI_Win_get_attr(win, MPI_WIN_MODEL, value, found, error)
    if (.not. found .or. value /= model) error stop 'the model is wrong'
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, error)
    if (.not. found .or. value /= transfer(address, value)) error stop 'the base is not the device address'
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, error)
    if (.not. found .or. value /= 64) error stop 'the size is wrong'
    call MPI_Win_free(win, error)
    call MPI_Finalize(error)
end program
