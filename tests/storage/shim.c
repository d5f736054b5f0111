/* Preloaded into a test's child. Asks `shim_hook` before the calls that SQLite's safety rests on,
 * and fails a call with the errno that the hook returns. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define CHECKPOINT_LOCK_BYTE 121 /* of the -shm file */

int (*shim_hook)(const char *call);
size_t shim_size; /* of the latest write */
static void *mapped_database;

static int refused(const char *call) {
    int code = shim_hook ? shim_hook(call) : 0;
    if (code) errno = code;
    return code;
}

static int write_refused(int fd, size_t size) {
    struct stat status;
    shim_size = size;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && refused("write");
}

ssize_t write(int fd, const void *data, size_t size) {
    return write_refused(fd, size) ? -1 : REAL(write)(fd, data, size);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t at) {
    return write_refused(fd, size) ? -1 : REAL(pwrite)(fd, data, size, at);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at) {
    return write_refused(fd, size) ? -1 : REAL(pwrite64)(fd, data, size, at);
}

int mkdir(const char *path, mode_t mode) {
    shim_size = 0;
    return access(path, F_OK) != 0 && refused("write") ? -1 : REAL(mkdir)(path, mode);
}

int fsync(int fd) { return refused("flush") ? -1 : REAL(fsync)(fd); }

int fdatasync(int fd) { return refused("flush") ? -1 : REAL(fdatasync)(fd); }

#define WATCH_LOCKS(name)                                                                        \
    int name(int fd, int command, ...) {                                                         \
        va_list rest;                                                                            \
        va_start(rest, command);                                                                 \
        struct flock *lock = va_arg(rest, struct flock *);                                       \
        va_end(rest);                                                                            \
        if (command == F_SETLK && lock->l_type == F_WRLCK &&                                     \
            lock->l_start == CHECKPOINT_LOCK_BYTE && lock->l_len == 1)                           \
            refused("checkpoint");                                                               \
        return REAL(name)(fd, command, lock);                                                    \
    }
WATCH_LOCKS(fcntl)
WATCH_LOCKS(fcntl64)

#define WATCH_MAPS(name, offset)                                                                 \
    void *name(void *hint, size_t size, int protection, int flags, int fd, offset at) {          \
        void *address = REAL(name)(hint, size, protection, flags, fd, at);                       \
        if (protection == PROT_READ && flags == MAP_SHARED) mapped_database = address;           \
        return address;                                                                          \
    }
WATCH_MAPS(mmap, off_t)
WATCH_MAPS(mmap64, off64_t)

int munmap(void *address, size_t size) {
    if (address == mapped_database) {
        mapped_database = 0;
        refused("unmap");
    }
    return REAL(munmap)(address, size);
}
