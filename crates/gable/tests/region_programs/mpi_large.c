// MPI 4's large-count calls between two ranks. Like mpi4py, it uses them only if they exist.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#if MPI_VERSION < 4
int MPI_Send_c(void);
#endif
#pragma weak MPI_Send_c

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    if (rank == 0)
        puts(MPI_Send_c ? "large" : "plain");
#if MPI_VERSION >= 4
    double data[100] = {0}, gathered[20] = {0};
    if (rank == 0) {
        usleep(200000);
        MPI_Send_c(data, 10, MPI_DOUBLE, 1, 0, world);
    } else {
        MPI_Recv_c(data, 100, MPI_DOUBLE, 0, 0, world, MPI_STATUS_IGNORE);
    }
    PMPI_Allreduce_c(MPI_IN_PLACE, data, 5, MPI_DOUBLE, MPI_SUM, world);
    MPI_Count counts[2] = {1 + rank, 2 + rank};
    MPI_Aint at[2] = {0, 10};
    MPI_Alltoallv_c(data, counts, at, MPI_DOUBLE, gathered, counts, at, MPI_DOUBLE, world);
    // Nothing comes from nobody, so the room need not exist.
    MPI_Request request;
    MPI_Irecv_c(data, 5000000000, MPI_BYTE, MPI_PROC_NULL, 0, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#endif
    return MPI_Finalize();
}
