"""Running the user's function in child processes, for `tfops.check` and `tfops.profile`.

The caller describes the sample call with `make_subject`, pickles it with `pack`, and gives tasks
to `start_workers`. A task gets the call back with `unpack`, which loads the op libraries it needs.

`sending.py` and `receiving.py` use the same pickler to let plain `pickle` take an op's function.
"""

from ..loading.inherited import NotSent
from .arguments import make_subject, number_option, takes_keyword
from .packing import pack
from .probe import build_probe
from .running import describe_death, refuse_nesting, start_workers
from .subject import Subject
from .unpacking import Payload, unpack

__all__ = [
    "NotSent",
    "Payload",
    "Subject",
    "build_probe",
    "describe_death",
    "make_subject",
    "number_option",
    "pack",
    "refuse_nesting",
    "start_workers",
    "takes_keyword",
    "unpack",
]
