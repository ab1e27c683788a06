from node_agent.model.names import token


def test_tokens_are_safe_and_distinct():
    ids = ["a/b", "a+b", "a b", "A B", "#", "", "é" * 999, "../x", "base", "a\nb"]
    tokens = {token(node) for node in ids}
    assert len(tokens) == len(ids)
    assert all(t.isascii() and t.replace("-", "_").isidentifier() and len(t) < 40 for t in tokens)
