! Calls of known sizes between two ranks, through the module that BINDING names.
program exchange
  use BINDING
  implicit none
  integer :: rank, i, error
  double precision :: data(100)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  data = rank + 1
  do i = 1, 3
    if (rank == 0) then
      call MPI_Send(data, 10, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, error)
    else
      call MPI_Recv(data, 100, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    end if
  end do
  call MPI_Allreduce(MPI_IN_PLACE, data, 20, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 1) print '(I0, 1X, I0)', int(data(1)), int(data(20))
  call MPI_Finalize(error)
end program
