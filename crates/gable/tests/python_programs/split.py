"""Spends three quarters of its processor time in one function, and a quarter in another.

Usage: split.py SECONDS [threads]. With `threads`, two threads and three workers do so each, while
the first thread waits for a queue.
"""

import multiprocessing
import os
import queue
import sys
import threading
import time


def heavy(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(2000):
            number *= number


def légère(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(2000):
            number *= number


def work(seconds):
    for _ in range(round(seconds / 0.04)):
        heavy(0.03)
        légère(0.01)


def report(seconds, results):
    work(seconds)
    results.put(None)


def after_exec(seconds):
    work(seconds)


def main():
    seconds = float(sys.argv[1])
    if sys.argv[2:] == ["exec"]:
        return after_exec(seconds)
    if sys.argv[2:] != ["threads"]:
        return work(seconds)
    for method in ["fork", "spawn"]:
        context = multiprocessing.get_context(method)
        worker = context.Process(target=work, args=[seconds])
        worker.start()
        worker.join()
    # A spawned worker too may be met before it runs the same file anew.
    if (child := os.fork()) == 0:
        time.sleep(0.15)
        os.execv(sys.executable, [sys.executable, __file__, str(seconds), "exec"])
    os.waitpid(child, 0)
    results = queue.Queue()
    for _ in range(2):
        threading.Thread(target=report, args=[seconds, results]).start()
    return results.get(), results.get()


if __name__ == "__main__":
    main()
