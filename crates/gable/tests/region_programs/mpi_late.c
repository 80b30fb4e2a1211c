// A library that makes a large-count call and, without -DLIBRARY, a program that opens it late.
#include <dlfcn.h>
#include <mpi.h>

#ifdef LIBRARY
int meet(void) {
    int word = 0;
    return MPI_Bcast_c(&word, 1, MPI_INT, 0, MPI_COMM_WORLD);
}
#else
int main(int count, char **words) {
    MPI_Init(&count, &words);
    int (*meet)(void) = dlsym(dlopen("./late.so", RTLD_NOW), "meet");
    meet();
    return MPI_Finalize();
}
#endif
