import pytest

from node_agent.model.config import ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.reducers.process import perform
from node_agent.runtime import usercode


def test_a_reducer_follows_the_basestations_copy(tmp_path):
    file, own = tmp_path / "r.py", f"{tmp_path}/r.py:R"

    def write(answer):
        file.write_text(f"class R:\n    lift = merge = finish = empty = lambda *_: {answer}")
        return ReducerSpec("R", {}, usercode.digest(own))

    new, old = write(2), write(1)
    assert perform((own,), old, "finish", None) == 1
    with pytest.raises(WorkFailed, match="differs from the basestation's copy"):
        perform((own,), new, "load", None)
    write(2)
    assert [perform((own,), spec, "finish", None) for spec in (old, new)] == [1, 2]
