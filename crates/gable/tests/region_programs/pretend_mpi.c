// A library that passes for MPI and, without -DLIBRARY, a program that waits 50 ms in it.
#include <unistd.h>

#ifdef LIBRARY
int MPI_Barrier(int group) { return usleep(50000 + group); }
#else
int MPI_Barrier(int group);

int main(void) { return MPI_Barrier(0); }
#endif
