// Steps in which rank 2 takes five times as long to solve. With an argument, rank 1 is killed.
#include <mpi.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank, sum = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 5; step++) {
        roctxRangePush("solve");
        usleep(rank == 2 ? 100000 : 20000);
        roctxRangePop();
        if (count > 1 && rank == 1 && step == 3)
            raise(SIGKILL);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
