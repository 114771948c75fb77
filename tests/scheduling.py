"""Shares the tests among xdist's processes, so that those that wait run beside those that compute."""

from collections import deque
from itertools import groupby

from xdist.scheduler import LoadScheduling

SERVER_FOLDERS = ("tests/e2e/", "tests/faults/", "tests/docs/", "tests/rldeck/")


def uses_servers(test_id):
    return test_id.startswith(SERVER_FOLDERS)


class OverlapScheduling(LoadScheduling):
    """Half of the processes begin with the tests that use servers, and the others with the rest.

    So only that half pays for starting servers and a browser. A file's tests stay in one process, for the
    sake of its fixtures, until no other file is left.
    """

    def __init__(self, config, log):
        super().__init__(config, log)
        self.maxschedchunk = 1
        self._current = {}

    def _send_tests(self, node, num):
        for _ in range(min(num, len(self.pending))):
            if not self._current.get(node):
                self._current[node] = self._next_file(node)
            test = self._current[node].popleft()
            self.pending.remove(test)
            self.pending.insert(0, test)
            super()._send_tests(node, 1)

    def _next_file(self, node):
        """The indices of a file's unsent tests. The best that is left may be one that is under way."""
        begins_with_servers = self.nodes.index(node) % 2 == 0
        under_way = [tests for tests in self._current.values() if tests]
        taken = {test for tests in under_way for test in tests}
        by_file = groupby(
            (test for test in self.pending if test not in taken),
            lambda test: self.collection[test].partition("::")[0],
        )
        untouched = [deque(tests) for _, tests in by_file]
        return min(
            [*untouched, *sorted(under_way, key=len, reverse=True)],
            key=lambda tests: uses_servers(self.collection[tests[0]]) != begins_with_servers,
        )
