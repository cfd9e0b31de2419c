"""Training in a folder that holds everything, and that the same call resumes."""

from keras_calgan.runs.folder import load_model
from keras_calgan.runs.sample_files import write_interpolation, write_samples
from keras_calgan.runs.settings import Settings
from keras_calgan.runs.training import train

__all__ = ["Settings", "load_model", "train", "write_interpolation", "write_samples"]
