"""The columns of a camera table: one float64 row per camera, read as it is by every kernel.

csrc/geometry.h names the same columns.
"""

ROTATION = slice(0, 9)  # R, row by row, times depth_sign
TRANSLATION = slice(9, 12)  # t, times depth_sign
INTRINSICS = slice(12, 18)  # the first two rows of K
DISTORTION = slice(18, 26)  # in the order that lenses.py gives
FOLD = slice(26, 27)  # x² + y² at which the lens folds back; inf if it never does
LENS = slice(27, 28)  # index into LENSES
IMAGE_SIZE = slice(28, 30)  # height, width
COLUMNS = 30

LENSES = ("opencv", "fisheye", "tsai")
OPENCV, FISHEYE, TSAI = range(len(LENSES))
