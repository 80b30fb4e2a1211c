// The MPI job of docs/guide.md: it sums the forces of springs between particles. A particle meets
// only those before it, so the later ones take longer.
#include <mpi.h>
#include <stdio.h>

#define PARTICLES 16000
#define STEPS 10

static double position[PARTICLES];

__attribute__((noinline)) static double forces(int rank, int ranks) {
    double sum = 0;
    for (int i = 0; i < PARTICLES; i++) {
        int owner = i * ranks / PARTICLES;
        if (owner != rank)
            continue;
        for (int j = 0; j < i; j++)
            sum += position[i] - position[j];
    }
    return sum;
}

int main(int count, char **words) {
    int rank;
    int ranks;
    double total = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < PARTICLES; i++)
            position[i] = i * (step + 1.0);
        double mine = forces(rank, ranks);
        MPI_Allreduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("total force %.0f\n", total);
    return MPI_Finalize();
}
