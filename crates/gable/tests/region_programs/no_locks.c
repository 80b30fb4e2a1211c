// Preloaded, it makes every file system one that has no locks.
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

// `F_GETLK`, `F_SETLK` and `F_SETLKW`. Their header would declare the functions otherwise.
enum { FIRST_LOCKING = 5, LAST_LOCKING = 7 };

int fcntl(int file, int command, long argument) {
    if (command < FIRST_LOCKING || command > LAST_LOCKING)
        return syscall(SYS_fcntl, file, command, argument);
    errno = ENOSYS;
    return -1;
}

int fcntl64(int file, int command, long argument) { return fcntl(file, command, argument); }
