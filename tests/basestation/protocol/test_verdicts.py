from basestation.protocol.verdicts import Verdicts
from node_agent.model.buffer import Account, Tally
from node_agent.model.node import JobResult
from node_agent.protocol.attempt import RootResult

FAILURE = {"n": "the reducer raised"}


def failure_of_an_empty_suspect(lacking):
    verdicts = Verdicts(None)
    assert verdicts.suspect([0], FAILURE)
    empty = JobResult(Account(0, lacking, {}), 0, None)
    judged = verdicts.judge(RootResult(1, [empty], Tally(0, 0, 0, {}), 0), {"node": "n"}, 2)
    return judged.jobs[0].account.failure


def test_a_suspect_fails_if_it_takes_nobodys_readings_but_not_if_there_are_none():
    assert failure_of_an_empty_suspect(FAILURE) == FAILURE
    assert not failure_of_an_empty_suspect({})
