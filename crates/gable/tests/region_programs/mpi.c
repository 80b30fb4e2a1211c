// Calls of known sizes between two ranks.
#include <mpi.h>
#include <stdio.h>

int main(int count, char **words) {
    int rank;
    double data[100] = {0}, gathered[20] = {0};
    MPI_Init(&count, &words);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);

    // The receiver has room for more than it gets.
    for (int i = 0; i < 3; i++) {
        data[i] = rank ? 0 : i + 1;
        if (rank == 0)
            MPI_Send(data, 10, MPI_DOUBLE, 1, 0, world);
        else
            MPI_Recv(data, 100, MPI_DOUBLE, 0, 0, world, MPI_STATUS_IGNORE);
    }
    MPI_Datatype triple;
    MPI_Type_contiguous(3, MPI_DOUBLE, &triple);
    MPI_Type_commit(&triple);
    MPI_Bcast(data, 2, triple, 0, world);
    MPI_Allreduce(MPI_IN_PLACE, data, 5, MPI_DOUBLE, MPI_SUM, world);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, gathered, 4, MPI_DOUBLE, world);
    int counts[2] = {1 + rank, 2 + rank}, offsets[2] = {0, 10};
    MPI_Alltoallv(data, counts, offsets, MPI_DOUBLE, gathered, counts, offsets, MPI_DOUBLE, world);
    MPI_Status status;
    MPI_Sendrecv(data, 7, MPI_DOUBLE, !rank, 1, gathered, 20, MPI_DOUBLE, !rank, 1, world, &status);
    MPI_Barrier(world);
    if (rank == 1)
        printf("got %g from %d\n", gathered[2], status.MPI_SOURCE);
    return MPI_Finalize();
}
