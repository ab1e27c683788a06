/* Gives a process the clocks of an imitated host, when it is preloaded.
 *
 * The file that HOST_CLOCKS names has an offset in nanoseconds for each of the first clock ids,
 * and may change at any time. CLOCK_TAI is not among them, and so stays true.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CLOCKS 8
#define SECOND 1000000000LL
#define FIND_REAL(name) \
    static __typeof__(name) *real; \
    if (!real) real = dlsym(RTLD_NEXT, #name)

static const volatile int64_t *offsets;

__attribute__((constructor)) static void map_offsets(void) {
    int file = open(getenv("HOST_CLOCKS"), O_RDONLY);
    offsets = mmap(NULL, CLOCKS * sizeof *offsets, PROT_READ, MAP_SHARED, file, 0);
    close(file);
}

/* A direction of 1 turns the kernel's time into the host's, and -1 turns it back. */
static struct timespec shifted(clockid_t clock, const struct timespec *time, int direction) {
    if (!offsets || clock < 0 || clock >= CLOCKS) return *time;
    int64_t ns = time->tv_sec * SECOND + time->tv_nsec + direction * offsets[clock];
    return (struct timespec){ns / SECOND, ns % SECOND};
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    FIND_REAL(clock_gettime);
    int result = real(clock, time);
    if (result == 0) *time = shifted(clock, time, 1);
    return result;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    FIND_REAL(clock_nanosleep);
    struct timespec deadline = shifted(clock, time, -1);
    return real(clock, flags, flags & TIMER_ABSTIME ? &deadline : time, left);
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time) {
    FIND_REAL(sem_clockwait);
    struct timespec deadline = shifted(clock, time, -1);
    return real(semaphore, clock, &deadline);
}

/* Python and libuv put all their conditions on the monotonic clock. */
int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *lock, const struct timespec *time) {
    struct timespec deadline = shifted(CLOCK_MONOTONIC, time, -1);
    return pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &deadline);
}
