from corpus.posts import current_posts
from modeling.pairs import Splits
from modeling.weights import find_backbone
from tests.parts import run_steps, write_table


def test_training_takes_pairs_first_and_then_the_lowest_ids_however_they_are_sharded(
    workspace, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr("corpus.batches.MAX_POSTS", 7)
    rows = [{"image": n if n % 3 else "", "text": f"图片 picture{n}"} for n in range(30)]
    table = write_table(tmp_path / "t.csv", rows)
    run_steps(workspace, settings, [table], names=["import_", "prepare", "train"])
    shards, backbone = workspace.snapshot().shards, find_backbone(settings.backbone)
    posts = [p for p in current_posts(workspace.shards, shards) if p.assigned_split == "train"]
    preferred = [post.id for post in sorted(posts, key=lambda post: (not post.pairs, post.id))]
    splits = Splits(workspace, shards)
    every = splits.features(backbone, splits.by_kind["image"])
    for most in (2, len(posts) - 2, 99):
        fitted, _ = splits.load(backbone, "val", most)
        assert [entry.id for entry in fitted.entries] == sorted(preferred[:most])
        assert (fitted.images.vectors == every.only(fitted.entries).images.vectors).all()
    names = [Splits(workspace, some).name for some in (shards, shards[::-1], shards[1:])]
    assert (splits.posts, names[0]) == (30, names[1]) and names[0] != names[2]
