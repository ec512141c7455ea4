"""The runner: the one process that holds the queue, drives Ray and writes running cells."""
