import numpy as np
import pytest

from retrieval.duplicates import SIDE, Look, Originals

RANDOM = np.random.default_rng(0)
PAGE, OTHER_PAGE = (RANDOM.integers(0, 200, SIDE**2, np.uint8) for _ in range(2))
WRITING = "荣誉证书\n王伟同学荣获第12届程序设计竞赛一等奖\n特发此证，以资鼓励"


def look(miniature=PAGE, cosine=1.0, writing=WRITING):
    return Look(miniature.tobytes(), np.array([cosine, (1 - cosine**2) ** 0.5]), writing)


@pytest.mark.parametrize(
    ("changes", "is_copy"),
    [
        ({"miniature": PAGE + 40, "cosine": 0.85}, True),
        ({"writing": WRITING.replace("\n", " ")}, True),
        ({"writing": WRITING + "\n章"}, True),
        ({"writing": WRITING + "\n2"}, False),
        ({"writing": WRITING.replace("12", "21")}, False),
        ({"writing": WRITING.replace("王伟", "王小伟")}, False),
        ({"writing": None}, True),
        ({"writing": None, "cosine": 0.9}, False),
        ({"miniature": OTHER_PAGE}, False),
        ({"cosine": 0.7}, False),
        ({"writing": WRITING.replace("伟", "芳")}, False),
        ({"writing": WRITING.replace("12", "1")}, False),
        ({"writing": WRITING.replace("一等", "等")}, False),
        ({"writing": "荣誉证书"}, False),
    ],
)
def test_a_copy_has_the_layout_the_look_and_the_writing_of_its_original(changes, is_copy):
    originals = Originals(3)
    originals.add(1, look())
    assert originals.place_of(look(**changes)) == (1 if is_copy else None)
