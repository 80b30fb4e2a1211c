// Steps in which rank 2 has five times the work of the others, and a pause that no busy machine can
// hide. The reduction is inside the range, as in many solvers. With `die`, rank 1 is killed; with
// `even`, rank 2 is like the rest.
#include "../cpu_programs/marks.h"
#include <mpi.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define LENGTH 20000

static double a[LENGTH], b[LENGTH];

// 2 FLOPs for each number.
KERNEL void relax(double weight) {
    for (int i = 0; i < LENGTH; i++)
        a[i] += weight * b[i];
}

static void solve(int rank, int is_slow) {
    int sum = 0;
    for (int sweep = 0; sweep < (is_slow ? 2500 : 500); sweep++)
        relax(sweep);
    if (is_slow)
        usleep(200000);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    b[rank] = 1;
    for (int step = 0; step < 5; step++) {
        if (strcmp(mode, "die") == 0 && rank == 1 && step == 3)
            raise(SIGKILL);
        RANGE("solve", solve(rank, rank == 2 && strcmp(mode, "even") != 0));
    }
    return MPI_Finalize() + (a[0] < 0);
}
