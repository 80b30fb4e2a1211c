// Rank 1 works four times as long as rank 0, and polls every microsecond meanwhile.
#include <mpi.h>

// The same work, with this many times fewer polls.
#ifndef RARITY
#define RARITY 1
#endif

int main(int count, char **words) {
    int rank, done, word = 0;
    MPI_Request request;
    volatile double sum = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Irecv(&word, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    for (int piece = 0; piece < (rank ? 800000 : 200000) / RARITY; piece++) {
        for (int i = 0; i < 60 * RARITY; i++)
            sum = sum * 0.5 + i;
        if (rank)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
