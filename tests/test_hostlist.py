from hypothesis import given, settings
from hypothesis import strategies as st

from bot.hostlist import expand, fold

names = st.from_regex(r"(gpu|r[0-9]n|a\.b-)0{0,2}[0-9]{0,3}x?", fullmatch=True)


@settings(derandomize=True, max_examples=200, database=None)
@given(st.sets(names, max_size=30))
def test_folded_names_expand_to_the_same_names(nodes):
    assert sorted(expand(fold(nodes))) == sorted(nodes)


def test_runs_of_numbers_are_folded():
    assert fold(["gpu03", "gpu01", "gpu02", "gpu12", "login"]) == "gpu[01-03,12],login"
