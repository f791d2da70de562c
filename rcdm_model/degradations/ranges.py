"""The simulators' probabilities, mixture weights and (low, high) ranges. docs/simulator.md explains them."""

from rcdm_core.mosaic import MAX_EXPOSURE_GAIN

# Scenes, for both simulators.

DRAWING_PROBABILITY = 0.1  # synthetic shapes and text replace the photo
BEST_OF_TWO_PROBABILITY = 0.7  # a crop is the more detailed of two candidates
CHANNEL_SHUFFLE_PROBABILITY = 0.6  # so that no hue predicts a texture
SHARP_DOWNSCALE = (-0.5, 2)  # clamped to at least 1
SCENE_ROTATION = (-45, 45)  # degrees
PREFILTER_SIGMA = (0.015, 0.12)  # the range kernel of the bilateral filter that removes a photo's own noise
RELIGHT_SATURATION, RELIGHT_CONTRAST = (0.7, 1.5), (0.25, 1.3)  # the contrast is clamped to at most 1
RELIGHT_GAIN, RELIGHT_TINT = (0.2, 1.3), (0.85, 1.1)
HAZE_LEVEL, HAZE_TRANSMISSION = (0.2, 0.95), (0.1, 1)
STAR_PROBABILITY, STAR_DENSITY, STAR_SIGMA = 0.02, (3e-4, 1e-2), (0.55, 1.6)  # the density is per pixel
LAMP_PROBABILITY, LAMP_RADIUS = 0.04, (0.08, 0.5)  # as a fraction of the crop size

# Textures. Lengths are in pixels.
MAX_TEXTURE_CONTRAST = {
    "weave": 0.25,
    "mesh": 0.9,
    "plaster": 0.15,
    "photo": 0.2,
    "fur": 0.2,
    "fleece": 0.18,
    "wood": 0.08,
    "foliage": 0.15,
}
TEXTURE_CHOICES = {
    "any": ("weave", "mesh", "plaster", "photo", "fur", "fur", "fur"),
    "natural": ("wood", "foliage", "foliage", "foliage"),
    "fleece": ("fleece",),
}
TEXTURE_CONTRAST = (0.13, 1)  # as a fraction of the maximum
WEAVE_PERIOD, MESH_PERIOD = (3, 14), (2.5, 12)
FUR_THICKNESS, FUR_ELONGATION = (1.2, 3), (1.8, 6)
FLEECE_THICKNESS, FLEECE_ELONGATION = (1.3, 2.6), (1, 2.2)
FOLIAGE_MODULATION = (0.03, 0.22)
FOLIAGE_SCALE, FOLIAGE_ELONGATION, FOLIAGE_OCTAVE_GAIN = (1, 2), (1, 1.6), (0.5, 0.75)
WOOD_RING_SPACING = (2, 10)
PLASTER_SCALE, PHOTO_DETAIL_SIGMA = (1.5, 4), (1.5, 5)

# Banding, for both simulators, in units of the read noise.
ROW_NOISE_PROBABILITY, COLUMN_NOISE_PROBABILITY, BANDING = 0.3, 0.1, (0, 0.25)

# The sRGB simulator. Shot noise is the linear level of one electron, and contrast is the weight of an S-curve.

# By kind.
DEVELOPED_MAX_ZOOM, DEVELOPED_RELIGHT_PROBABILITY = 5, 0.9
DEVELOPED_HIGH_NOISE_PROBABILITY, DEVELOPED_HIGH_SHOT_NOISE = 0.85, (9e-4, 2.8e-2)
DEVELOPED_LOW_SHOT_NOISE = (2e-4, 1e-3)
DEVELOPED_CONTRAST_PROBABILITY, DEVELOPED_CONTRAST = 0.15, (0, 0.8)
DEVELOPED_SHARPEN_PROBABILITY, DEVELOPED_JPEG_PROBABILITY = 0.05, 0.08

IN_CAMERA_MAX_ZOOM, IN_CAMERA_RELIGHT_PROBABILITY = 3, 0.15
IN_CAMERA_SHOT_NOISE, IN_CAMERA_CONTRAST = (2e-4, 2.2e-3), (0, 0.6)
IN_CAMERA_SHARPEN_PROBABILITY, IN_CAMERA_JPEG_PROBABILITY = 0.85, 0.9

RESIZED_MAX_ZOOM, RESIZED_RELIGHT_PROBABILITY = 2.5, 0.5
RESIZED_SHOT_NOISE, RESIZED_CONTRAST = (3e-4, 2e-2), (0, 0.6)
RESIZED_JPEG_PROBABILITY = 0.5

EDITED_SOURCE_WEIGHTS = {"in_camera": 6, "resized": 3, "developed": 1}
EDITED_SHARPEN_PROBABILITY, EDITED_JPEG_PROBABILITY = 0.5, 0.5

GRAINY_SHARP_PROBABILITY, GRAINY_MAX_ZOOM, GRAINY_JPEG_PROBABILITY = 0.25, 2.5, 0.45

GAUSSIAN_SQRT_SIGMA = (1.7, 7.8)  # sigma is from 3 to 60 8-bit levels
GAUSSIAN_GRAYSCALE_PROBABILITY, GAUSSIAN_JPEG_PROBABILITY = 0.12, 0.35
GAUSSIAN_ACHROMATIC_PROBABILITY = {"grayscale": 0.8, "color": 0.04}  # of the noise, by the type of scene

UNTOUCHED_SHARPEN_PROBABILITY = 0.15
TEXTURED_SOURCE_WEIGHTS = {"in_camera": 5, "developed": 4.5, "untouched": 0.5}

BASE_ISO_TEXTURE_PROBABILITY, BASE_ISO_RELIGHT_PROBABILITY = 0.8, 0.1
BASE_ISO_SHOT_NOISE = (3e-5, 5e-4)

REMAPPED_SOURCE_WEIGHTS = {"developed": 8, "grainy": 1, "in_camera": 1}
REMAPPED_LINEAR_PROBABILITY, REMAPPED_UNKNOWN_PROBABILITY, REMAPPED_GAIN = 0.4, 0.6, (0.08, 1)

# Linear data of a telescope or a microscope. Levels are in electrons.
PHOTON_STAR_PROBABILITY, PHOTON_GRAYSCALE_PROBABILITY = 0.6, 0.5
PHOTON_WHITE_LEVEL, PHOTON_BACKGROUND, PHOTON_READ_NOISE = (8, 2000), (0.3, 300), (0.3, 4)
PHOTON_NEBULA_LEVEL, PHOTON_STAR_LEVEL = (0.3, 30), (40, 400)  # in units of the background's noise
PHOTON_RESAMPLING_PROBABILITY, PHOTON_RESAMPLING_SIGMA = 0.4, (0.3, 0.8)  # aligning a stack correlates its noise

# For every kind.
NOISE_MODULATION_PROBABILITY, NOISE_MODULATION_LOG_SIGMA = 0.12, 0.45
OVERLAY_PROBABILITY, GRAYSCALE_PROBABILITY = 0.15, 0.04
OVERLAY_EDGE_OFFSET = (-0.6, 0.8)  # from the center, in half crop sizes
OVERLAY_AXIS_ALIGNED_PROBABILITY, OVERLAY_SECOND_EDGE_PROBABILITY = 0.6, 0.3
OVERLAY_SOLID_PROBABILITY, OVERLAY_ACHROMATIC_PROBABILITY, OVERLAY_WHITE_PROBABILITY = 0.5, 0.8, 0.55

# The sensor and the ISP.
OPTICAL_BLUR_SIGMA = (0.3, 1.3)
RED_GAIN, BLUE_GAIN = (1.3, 3.4), (1.3, 3.0)
READ_NOISE = (0.6, 2.4)  # electrons
HOT_PIXEL_PROBABILITY, HOT_PIXEL_GAIN = 0.08, (0.1, 1)
SHADOW_CLIP_PROBABILITY = 0.75  # the other sensors keep values below the black level
DEMOSAIC_WEIGHTS = {"malvar": 0.8, "directional": 0.16, "bilinear": 0.04}
TRANSPOSE_PROBABILITY = 0.3  # which makes row noise vertical

# In-camera noise reduction: what it leaves of the noise.
NR_BRIGHTNESS_SIGMA, NR_BRIGHTNESS_EXPONENT = (2, 3), (0, 0.9)
NR_LOW_FREQUENCY_SIGMA = (1.2, 4.0)
NR_EDGE_SIGMA, NR_EDGE_SENSITIVITY = (1, 2), (20, 120)
NR_LUMA_SIGMA, NR_LUMA_GAIN, NR_EDGE_GAIN = (0.35, 1.1), (0.4, 1), (0, 2.2)
NR_LOW_FREQUENCY_LUMA_GAIN, NR_CHROMA_GAIN = (0, 0.5), (0.3, 1.4)

# Sharpening, compression and color grading.
SHARPEN_SIGMA, SHARPEN_AMOUNT = (0.7, 1.6), (0.3, 2)
JPEG_QUALITY = (50, 75, 100)  # a triangular distribution
JPEG_MISALIGNMENT_PROBABILITY = 0.25  # cropping after compression shifts the block grid
SHADOW_LIFT, GRADE_TINT, GRADE_SATURATION = (0.9, 4), (0.9, 1.15), (0.6, 1.9)
BLACK_POINT_PROBABILITY, BLACK_POINT = 0.4, (0, 0.2)

# Grain.
GRAIN_LEVEL = (2, 14)  # 8-bit levels
LUMA_GRAIN_SIGMA, CHROMA_GRAIN_SIGMA = (0.3, 1.3), (0.35, 3)
CHROMA_GRAIN_PROBABILITY, CHROMA_GRAIN_GAIN, CHROMA_GRAIN_LOG_BALANCE = 0.85, (0.2, 1.6), (-0.8, 0.5)
GRAIN_CLUSTER_PROBABILITY, GRAIN_CLUSTER_SIGMA, GRAIN_CLUSTER_GAIN = 0.6, (1.2, 3), (0, 1.5)
GRAIN_SHARPEN_PROBABILITY, GRAIN_SHARPEN_SIGMA, GRAIN_SHARPEN_AMOUNT = 0.4, (0.7, 2), (0, 3)
GRAIN_CORING_PROBABILITY, GRAIN_CORING_EXPONENT = 0.35, (0, 1)
GRAIN_IMBALANCE_PROBABILITY, GRAIN_IMBALANCE = 0.5, (-0.4, 0.4)  # between the channels
GRAIN_TINT_PROBABILITY, GRAIN_TINT = 0.4, (0, 1)  # towards the scene's color
FILM_PROBABILITY, FILM_EXPONENT, DIGITAL_EXPONENT = 0.35, (0.3, 1), (-0.8, 0.6)  # of the dependence on luma
REAL_GRAIN_DOWNSCALE, REAL_GRAIN_HIGH_PASS_SIGMA = (0.7, 1.4), (1.5, 4)

# The raw simulator. Levels are linear, after the exposure gain that precedes the network.

RAW_SCENE_WEIGHTS = {"sharp": 75, "sharp_textured": 6, "soft": 15, "soft_textured": 4}
RAW_LAYOUT_WEIGHTS = {"bayer": 68, "xtrans": 20, "demosaiced": 6, "full_color": 3, "monochrome": 3}
RAW_CHANNEL_SHUFFLE_PROBABILITY = 0.1  # real scenes rarely vary from green to magenta, and chroma noise does
RAW_MAX_ZOOM = 2.5
RAW_TONE_CURVE_REMOVAL = (0, 0.7)  # the fraction of an S-curve that is taken out of a photo
RAW_RELIGHT_PROBABILITY = 0.15
# Edited photos have more color and deeper blacks than their scenes had.
RAW_FLARE_PROBABILITY, RAW_SATURATION, RAW_SQRT_FLARE = 0.7, (0.6, 1.05), (0, 0.55)
RAW_CROSSTALK = (0.15, 1.35)  # 0 and 1 are the limits of the sRGB simulator's color matrices
RAW_TINT = (0.8, 1.25)
RAW_RED_BLUE_GAIN = (1.1, 3.4)
RAW_HIGHLIGHT_PROBABILITY, RAW_HIGHLIGHT_GAIN = 0.15, (1, 20)  # of the brightest tones, which a photo has compressed
RAW_EXPOSURE = (0.22, 1.9)
RAW_SHADOW_PROBABILITY, RAW_SHADOW_EXPOSURE = 0.14, (0.004, 0.15)
RAW_OVEREXPOSURE_PROBABILITY, RAW_OVEREXPOSURE = 0.05, (1.5, 6)
RAW_UNDEREXPOSURE_PROBABILITY, RAW_WHITE_LEVEL = 0.45, (1, MAX_EXPOSURE_GAIN)
RAW_DEMOSAIC_WEIGHTS = {"malvar": 4, "directional": 5, "bilinear": 1}  # of files that come without a mosaic
RAW_CHROMA_SMOOTHING_PROBABILITY, RAW_CHROMA_NOISE_SIGMA = 0.45, (0.5, 1.6)

LENS_BLUR_PROBABILITY, LENS_BLUR_SIGMA = 0.35, (0.3, 1.0)
ABERRATION_PROBABILITY, ABERRATION_SHIFT = 0.15, (0.08, 1.2)  # standard deviation for red and blue, in pixels

RAW_SHOT_NOISE = (5e-4, 8e-2)  # the level of one electron
RAW_LOW_NOISE_PROBABILITY, RAW_LOW_SHOT_NOISE = 0.2, (1e-5, 5e-4)
RAW_READ_NOISE = (0.6, 7)  # electrons
RAW_MAX_READ_NOISE = 0.03  # a level. Noisier frames have at most 2.5 electrons.
READ_TAIL_PROBABILITY, READ_TAIL = 0.6, (0, 0.5)  # the standard deviation of the log of each pixel's read noise
BLACK_ERROR_PROBABILITY, BLACK_ERROR = 0.35, (0.02, 0.4)  # in units of the read noise
BLACK_CLIP_PROBABILITY = 0.2  # some cameras store nothing below the black level
QUANTIZATION_STEP = (0.1, 1.6)  # in units of the read noise
NOISE_FILTER_PROBABILITY, NOISE_FILTER_STRENGTH = 0.12, (0, 0.5)  # in-camera filtering of the raw data

DEFECT_PROBABILITY, DEFECT_COUNT = 0.25, (1, 14)  # hot, stuck and dead pixels in a crop
# A camera that clamps each sample to its brightest neighbor of one color leaves pairs of equal hot pixels.
DEFECT_PAIR_PROBABILITY, DEFECT_PAIR_OFFSETS = 0.3, ((0, 2), (2, 0), (2, 2), (2, -2), (1, 1), (1, -1), (0, 1))
HOT_PIXEL_LEVEL = (0.03, 4)
PDAF_PROBABILITY, PDAF_ROW_PERIOD, PDAF_GAIN_ERROR = 0.07, (3, 13), (0.01, 0.15)  # the period counts pairs of rows
GREEN_IMBALANCE_PROBABILITY, GREEN_IMBALANCE = 0.08, (-0.03, 0.03)
