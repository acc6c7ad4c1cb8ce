import itertools
import threading

import pytest

from gpuseg.io.background import QUEUE_LENGTH, WriteBehind, read_ahead


def test_read_ahead_prefetches_at_most_queue_length_items():
    counter, is_ahead = itertools.count(), threading.Event()

    def generate_numbers():
        for number in counter:
            if number == QUEUE_LENGTH:
                is_ahead.set()
            yield number

    items = read_ahead(generate_numbers())
    assert next(items) == 0
    assert is_ahead.wait(60)
    items.close()
    assert next(counter) == QUEUE_LENGTH + 1


def test_read_ahead_raises_after_the_preceding_items():
    items = read_ahead(6 // divisor for divisor in (1, 2, 0, 3))
    assert [next(items), next(items)] == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_write_behind_queues_at_most_queue_length_jobs():
    jobs, done = WriteBehind(), []
    for number in range(200):
        jobs.submit(lambda number=number: done.append(number))
        assert len(done) > number - QUEUE_LENGTH
    jobs.finish()
    assert done == list(range(200))


def test_write_behind_skips_jobs_after_an_error():
    jobs, done, both_queued = WriteBehind(), [], threading.Event()
    jobs.submit(lambda: both_queued.wait(60) / 0)
    jobs.submit(lambda: done.append("later"))
    both_queued.set()
    with pytest.raises(ZeroDivisionError):
        jobs.finish()
    assert not done
