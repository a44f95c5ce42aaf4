"""The registry of all model forms."""

from bellwright.presets import PRESET
from bellwright.readers.forms import READER_FORMS

FORMS = (PRESET, *READER_FORMS)
# Where forms share a key's name, the first one's declaration says how JSON is parsed. So `reward` is read as an array
# if it is a list of numbers, which no valid formula of a reward is.
MODEL_KEYS = {key.name: key for form in reversed(FORMS) for key in form.keys}
QUERY_KEYS = {name: key for name, key in MODEL_KEYS.items() if key.in_query}
