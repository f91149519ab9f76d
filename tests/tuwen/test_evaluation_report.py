import base64
import io

import lxml.html
import numpy as np
import pytest
from PIL import Image
from scipy import sparse

from corpus.digests import sha256
from corpus.errors import InputError
from corpus.marks import Marks
from corpus.takedowns import order_takedown
from modeling.examples import pick_examples
from modeling.metrics import Direction
from tests.clips import make_tiny_whisper, plain, tone, video
from tests.operations.test_held_images import LIST, student_list
from tests.parts import captioned, changed, picture, run_steps, tuwen_json, write_table
from tuwen.evaluate import evaluate, evaluate_table
from tuwen.evaluation_report import check_destination
from tuwen.forget import forget

MARKUP = '<script>alert(1)</script><img src="a.png"> {{ 7*7 }} & 图片'


def table_of(folder, *more):
    rows = [*captioned(range(3)), *more]
    return write_table(folder / "t.csv", [row | {"split": "test"} for row in rows])


def shown_in(report):
    page = lxml.html.parse(report).getroot()
    return set(page.xpath("//img/@title")), {p.text_content() for p in page.find_class("text")}


def mark_of(seed):
    return sha256(picture(seed))[:12]


def test_the_page_stands_alone_with_the_figures_the_right_pictures_and_text_as_text(
    workspace, settings, tiny_flags, tmp_path
):
    run_steps(workspace, settings, [table_of(tmp_path, {"image": 3, "text": MARKUP})])
    report = tmp_path / "report.html"
    options = ("-w", workspace.location, "--report", report)
    found = tuwen_json("evaluate", *options, flags=tiny_flags, here=True)
    page = lxml.html.parse(report).getroot()
    assert not page.xpath("//script | //link | //*[@href]")
    assert MARKUP in shown_in(report)[1]
    for table, way in zip(page.xpath("//table"), ("text_to_image", "image_to_text"), strict=True):
        cells = [cell.text_content() for cell in table.xpath(".//tr[th='mAP']/td")]
        low, high = found["intervals"]["metrics"][way]["map"]
        assert cells[:2] == [f"{found['metrics'][way]['map']:.1f}", f"[{low:.1f}, {high:.1f}]"]
    originals = {mark_of(seed): Image.open(io.BytesIO(picture(seed))) for seed in range(4)}
    assert shown_in(report)[0] == originals.keys()
    for image in page.xpath("//img"):
        data = base64.b64decode(image.get("src").removeprefix("data:image/jpeg;base64,"))
        gap = np.subtract(Image.open(io.BytesIO(data)), originals[image.get("title")], dtype=int)
        assert abs(gap).mean() < 5
    texts = {row["text"]: mark_of(row["image"]) for row in captioned(range(3))} | {
        MARKUP: mark_of(3)
    }
    assert len(page.xpath("//article")) == 8
    for article in page.xpath("//article"):
        (text,), (image,) = (
            article.xpath(f".//*[@class='query' or contains(@class, 'match')]/{tag}")
            for tag in ("p", "img")
        )
        assert texts[text.text_content()] == image.get("title")


def test_what_is_forgotten_is_neither_counted_nor_shown(workspace, settings, tmp_path):
    table, report = table_of(tmp_path, {"image": 3, "text": "林小满的照片"}), tmp_path / "r.html"
    run_steps(workspace, settings, [table])
    marks = Marks.naming(images=[sha256(picture(0))], phrases=["林小满"])
    left = {mark_of(1), mark_of(2)}, {"图片 picture1", "图片 picture2"}
    order_takedown(workspace, marks)  # not yet erased
    assert evaluate(workspace, settings, report).posts == 2
    assert shown_in(report) == left
    assert forget(workspace, settings, marks, None).is_erased
    assert evaluate_table(workspace, settings.with_targets([str(table)]), report).posts == 2
    assert shown_in(report) == left


def test_a_held_image_and_one_showing_a_forgotten_phrase_are_not_shown(
    workspace, settings, ocr_folder, tmp_path
):
    (tmp_path / "list.png").write_bytes(student_list())
    table, report = table_of(tmp_path, {"image": "list.png", "text": "名单"}), tmp_path / "r.html"
    reading = changed(settings, "ocr", enabled=True, model_dir=ocr_folder)
    others = {mark_of(seed) for seed in range(3)}
    run_steps(workspace, settings, [table])
    evaluate(workspace, settings, report)
    assert shown_in(report)[0] == {*others, LIST[:12]}

    phrase = order_takedown(workspace, Marks.naming(phrases=["Zhang San"]))
    lenient = changed(reading, "privacy", hold_images=False).with_targets([str(table)])
    evaluate_table(workspace, lenient, report)
    assert shown_in(report)[0] == others
    workspace.takedowns.delete(phrase)

    run_steps(workspace, reading, names=["prepare"])  # the live index still has it
    evaluate(workspace, settings, report)
    assert shown_in(report)[0] == others
    evaluate_table(workspace, settings.with_targets([str(table)]), report)  # without OCR
    assert shown_in(report)[0] == others


def test_pairs_labelled_neutral_or_contradiction_are_no_true_matches(workspace, settings, tmp_path):
    labels = ["entailment", "neutral", "Contradiction"]
    rows = [{"image": 0, "text": label, "label": label} for label in labels]
    run_steps(workspace, settings, [table := table_of(tmp_path, *rows)])
    found = evaluate(workspace, settings)
    assert found.metrics.text_to_image.queries == found.posts == 4
    assert evaluate_table(workspace, settings.with_targets([str(table)])) == found
    denied = write_table(tmp_path / "denied.csv", rows[1:])
    with pytest.raises(InputError, match="neutral or contradiction are left out"):
        evaluate_table(workspace, settings.with_targets([str(denied)]))


def test_each_kind_of_media_with_test_pairs_is_measured_by_itself(workspace, settings, tmp_path):
    whisper = make_tiny_whisper(tmp_path / "whisper")
    settings = changed(settings, "media", audio_encoder=str(whisper), frames=2)
    for number, colour in enumerate([(255, 0, 0), (0, 0, 255)]):
        (tmp_path / f"{number}.mp4").write_bytes(video([plain(colour)] * 2 + [plain(255)] * 2))
    (tmp_path / "a.wav").write_bytes(tone(440))
    films = [{"video": f"{number}.mp4", "text": f"film{number}"} for number in range(2)]
    run_steps(workspace, settings, [table_of(tmp_path, *films)])
    table = table_of(tmp_path, *films, {"audio": "a.wav", "text": "音叉"})

    def sizes(evaluation):
        return [(it.kind, it.posts) for it in (evaluation, *evaluation.other_kinds)]

    given = settings.with_targets([str(table)])
    assert sizes(evaluate_table(workspace, given)) == [("image", 3), ("video", 2)]
    run_steps(workspace, settings, [table])
    evaluation = evaluate(workspace, settings, report := tmp_path / "r.html")
    assert sizes(evaluation) == [("image", 3), ("video", 2), ("audio", 1)]
    assert evaluate_table(workspace, given) == evaluation
    assert {"♪ a.wav", "音叉", "film1"} <= shown_in(report)[1]
    mark = sha256((tmp_path / "1.mp4").read_bytes())[:12]
    source = lxml.html.parse(report).xpath(f"//img[@title='{mark}']/@src")[0]
    frames = np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))), int)
    np.testing.assert_allclose(frames[[0, -1], 0], [(0, 0, 255), (255, 255, 255)], atol=20)


def test_misses_run_from_the_nearest_to_the_worst_and_show_their_true_match():
    scores = np.tile(-np.arange(11, dtype=np.float32), (11, 1))
    scores[1, 1] = 0  # a tie for first place
    direction, keys = Direction(scores.__getitem__, sparse.eye_array(11)), "abcdefghijk"
    outcomes = direction.outcomes()
    hits, misses = pick_examples(direction, outcomes, outcomes, keys.upper(), keys)
    assert [example.query for example in hits] == ["A"]
    assert [(it.query, it.rank) for it in misses] == list(
        zip("BDFHK", (2, 4, 6, 8, 11), strict=True)
    )
    assert misses[-1].found[3:] == [("d", 4, False), ("e", 5, False), ("k", 11, True)]


@pytest.mark.parametrize(
    ("name", "why"), [("pairs.csv", "end in .html"), ("no/r.html", "no folder")]
)
def test_a_wrong_destination_is_refused(tmp_path, name, why):
    with pytest.raises(InputError, match=why):
        check_destination(tmp_path / name)
