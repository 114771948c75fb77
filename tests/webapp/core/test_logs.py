import json
import logging

from webapp.core import logs


def test_a_log_line_carries_its_run_and_attempt_and_stays_one_entry():
    record = logging.makeLogRecord({"name": "worker", "levelname": "INFO", "msg": "one\ntwo"})
    with logs.about("abc", 2):
        assert logs.Formatter().format(record).endswith(" INFO worker run=abc attempt=2: one\n    two")
        entry = json.loads(logs.Formatter(as_json=True).format(record))
    assert (entry["run"], entry["attempt"], entry["message"]) == ("abc", 2, "one\ntwo")
    assert "run=" not in logs.Formatter().format(record)
