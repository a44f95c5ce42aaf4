"""The readers of the model forms that `forms.py` declares.

Each converts its input to `rows.Rows`, from which `builder.build_model` builds the `ModelData`.
"""
