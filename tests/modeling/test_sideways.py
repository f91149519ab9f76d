from PIL import Image

from corpus import media
from corpus.records import Line
from corpus.settings import OcrSettings
from corpus.written_numbers import mask_lines
from modeling import ocr, sideways
from modeling.weights import find_ocr_weights
from tests.operations.test_held_images import student_list


def test_a_list_on_either_side_has_its_numbers_masked(ocr_folder):
    reader = ocr.load_reader(find_ocr_weights(OcrSettings(model_dir=ocr_folder)), 1)
    for angle in (90, -90):
        lines = mask_lines(reader.read(media.decode(student_list()).rotate(angle, expand=True)))
        text = "".join(line.text for line in lines).replace(" ", "")
        assert text == f"ZhangSan{'*' * 29}LiSi{'*' * 18}"


def test_columns_of_chinese_and_a_date_down_the_margin_are_read_once():
    down, across = (0.9, 0.1, 0.95, 0.9), (0.1, 0.1, 0.8, 0.2)
    columns = [Line("量子计算前沿讲座", down)]
    margin = [Line("2024.3.14", down), Line("量子计算前沿讲座在图书馆举行", across)]
    for lines in (columns, margin):
        readings = iter([lines])
        assert sideways.read(Image.new("RGB", (99, 99)), lambda _, r=readings: next(r)) == lines
