// Messages between three ranks, in communicators that number them otherwise than the job does.
#include <mpi.h>

int main(int count, char **words) {
    int rank, data[1000] = {0}, *shared;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    for (int size = 1; size <= 1000; size *= 1000) {
        if (rank == 2)
            MPI_Send(data, size, MPI_INT, 2, 0, reversed);
        if (rank == 0)
            MPI_Recv(data, 1000, MPI_INT, MPI_ANY_SOURCE, 0, reversed, MPI_STATUS_IGNORE);
    }
    MPI_Send(data, 1, MPI_INT, MPI_PROC_NULL, 0, reversed);

    // Ranks 0 and 1 are on one side, and rank 2 on the other.
    MPI_Comm side, across;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 2, rank, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 2 ? 0 : 2, 7, &across);
    if (rank == 2)
        MPI_Send(data, 3, MPI_INT, 1, 0, across);
    if (rank == 1)
        MPI_Recv(data, 3, MPI_INT, 0, 0, across, MPI_STATUS_IGNORE);

    MPI_Win window;
    MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, reversed, &shared, &window);
    MPI_Win_fence(0, window);
    if (rank == 1)
        MPI_Put(data, 2, MPI_INT, 2, 0, 2, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
