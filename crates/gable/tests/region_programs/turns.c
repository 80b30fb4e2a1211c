// Two ranks take turns to come late to a reduction, by 50 ms.
#include <mpi.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 12; step++) {
        int sum;
        usleep(step % 2 == rank ? 50000 : 0);
        MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
