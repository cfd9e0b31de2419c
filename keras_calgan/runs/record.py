"""`calgan-run.json`: what a run was asked for, and whether another start asks for the same."""

import dataclasses
import json
from pathlib import Path

import keras

from keras_calgan.files import patient_path
from keras_calgan.model import CalibratedGAN
from keras_calgan.runs.settings import Settings
from keras_calgan.saved_state import FORMAT_VERSION
from keras_calgan.types import Config


@dataclasses.dataclass
class Record:
    """The contents of the file.

    Attributes:
        settings: The run's `Settings.identity`, with the learning rate that now holds.
        learning_rate_changes: For each change, the `step` and the rates `from` and `to`.
    """

    settings: Config
    learning_rate_changes: list[Config] = dataclasses.field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Record":
        """Opens a record of this or any earlier format. Nothing else reads the file."""
        try:
            contents = json.loads(path.read_bytes())
            is_newer = contents["format_version"] > FORMAT_VERSION
            if not is_newer:
                return cls._from_contents(contents)
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"{path} is damaged ({error}), so the run cannot be resumed. Mend or restore it, "
                "or choose another folder. The run's models can still be sampled."
            ) from None
        raise ValueError(f"{path.parent} is from a newer release. Upgrade keras_calgan.")

    @classmethod
    def _from_contents(cls, contents: Config) -> "Record":
        # A setting that is younger than the record had its default.
        defaults = Settings().get_config() | {"data": contents["settings"]["data"]}
        if unknown := contents["settings"].keys() - defaults.keys():
            raise ValueError(f"there is no setting {unknown.pop()!r}")
        return cls(defaults | contents["settings"], [*contents.get("learning_rate_changes", [])])

    def write(self, path: Path, model: CalibratedGAN) -> None:
        """Writes the record, with all that the settings came to in `model`."""
        resolved = {
            "architecture": keras.saving.serialize_keras_object(model.recipe),
            "num_classes": model.num_classes,
            "class_names": model.class_names,
            "average_decay": model.average_decay,
            "units": model.units and model.units._asdict(),
            **model.get_compile_config(),
        }
        contents = {"format_version": FORMAT_VERSION, **vars(self), "resolved": resolved}
        with patient_path(path) as partial:
            partial.write_text(json.dumps(contents, indent=2) + "\n", "utf-8")

    def check_same_run(self, identity: Config, folder: Path) -> None:
        """Refuses to resume with other data or settings than the rate, and names the field."""
        for field, now in json.loads(json.dumps(identity)).items():
            if field != "learning_rate" and now != self.settings[field]:
                raise ValueError(
                    f"{folder} was trained with {field}={self.settings[field]!r}, not {now!r}. "
                    "Use the same to resume it, or choose another folder."
                )

    def change_learning_rate(self, rate: float | None, step: int) -> bool:
        """Notes that `rate` holds from `step` on, and says whether that is news.

        `None` keeps the latest rate, so that the run's first command does not undo a change.
        """
        before = self.settings["learning_rate"]
        if rate in (None, before):
            return False
        self.settings["learning_rate"] = rate
        self.learning_rate_changes.append({"step": step, "from": before, "to": rate})
        return True
