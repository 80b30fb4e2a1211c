// File access and polling between two ranks.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank, found = 0, data[100] = {0};
    MPI_Init(&count, &words);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);

    MPI_File file;
    MPI_File_open(world, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    data[0] = rank + 5;
    MPI_File_write_at_all(file, rank * 40, data, 10, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(world);
    // The file ends before the room does.
    MPI_File_read_at(file, 40, data, 100, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);

    MPI_Request request;
    for (int i = 0; i < 3; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 99, world, &found, MPI_STATUS_IGNORE);
    if (rank == 0) {
        usleep(200000);
        MPI_Send(data, 1, MPI_INT, 1, 0, world);
    } else {
        MPI_Irecv(data + 1, 1, MPI_INT, 0, 0, world, &request);
        long polls = 0;
        for (; !found; polls++)
            MPI_Test(&request, &found, MPI_STATUS_IGNORE);
        printf("%d %ld\n", data[1], polls);
    }
    return MPI_Finalize();
}
