"""`python -m unbraid_cli` is `unbraid`."""

from unbraid_cli.main import app

if __name__ == "__main__":
    app(prog_name="unbraid")
