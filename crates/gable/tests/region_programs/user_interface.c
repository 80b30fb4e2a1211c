// Uses rocprofiler-systems's interface, locks and ranges, a known number of times each.
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <rocprofiler-systems/user.h>
#include <stdlib.h>
#include <sys/mman.h>

static rocprofsys_user_callbacks_t usual;
static int pushes;

static int counted_push(const char *name) {
    ++pushes;
    return usual.push_region(name);
}

static void region(const char *name) {
    rocprofsys_user_push_region(name);
    rocprofsys_user_pop_region(name);
}

static void *other(void *unused) {
    region("other");
    return unused;
}

static void take_locks(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
    for (int turn = 0; turn < 3; ++turn) {
        pthread_mutex_lock(&mutex);
        pthread_rwlock_rdlock(&shared);
        pthread_rwlock_unlock(&shared);
        pthread_mutex_unlock(&mutex);
    }
}

static void touch_pages(int count) {
    volatile char *pages =
        mmap(NULL, 65536L * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, 65536L * count, MADV_NOHUGEPAGE);
    rocprofsys_user_push_region("touch");
    for (int page = 0; page < count; ++page)
        pages[65536L * page] = 1;
    rocprofsys_user_pop_region("touch");
}

int main(void) {
    rocprofsys_user_callbacks_t own = ROCPROFSYS_USER_CALLBACKS_INIT;
    own.push_region = counted_push;
    rocprofsys_user_configure(ROCPROFSYS_USER_UNION_CONFIG, own, &usual);

    rocprofsys_user_push_annotated_region("locks", NULL, 0);
    take_locks();
    rocprofsys_user_pop_annotated_region("locks", NULL, 0);
    touch_pages(1000);

    rocprofsys_user_stop_trace();
    region("paused");
    rocprofsys_user_start_trace();

    pthread_t thread;
    rocprofsys_user_stop_thread_trace();
    region("paused");
    pthread_create(&thread, NULL, other, NULL);
    pthread_join(thread, NULL);
    rocprofsys_user_start_thread_trace();

    const roctx_range_id_t chosen = roctxRangeStart("started");
    region("in started");
    roctxRangeStop(chosen);
    roctxRangePush("pushed");
    region("in pushed");
    roctxRangePop();
    region("last");
    return pushes != 7;
}
