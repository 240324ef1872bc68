/* Waits of an hour through libc, in a program that loads no library. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void *by_sleep(void *name) {
    sleep(3600);
    puts(name);
    return NULL;
}

static void *by_poll(void *name) {
    poll(NULL, 0, 3600 * 1000);
    puts(name);
    return NULL;
}

int main(void) {
    pthread_t sleeper, poller;
    sem_t never;
    struct timespec end;

    setlinebuf(stdout);
    pthread_create(&sleeper, NULL, by_sleep, "sleep");
    pthread_create(&poller, NULL, by_poll, "poll");
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += 3600;
    puts("ready");
    sem_timedwait(&never, &end);
    puts(time(NULL) >= end.tv_sec - 1 ? "semaphore" : "semaphore, early");
    return pthread_join(sleeper, NULL) || pthread_join(poller, NULL);
}
