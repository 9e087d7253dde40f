import os
import tempfile

# Airflow reads this when it is imported, and writes its configuration there.
_HOME = tempfile.TemporaryDirectory()
os.environ["AIRFLOW_HOME"] = _HOME.name
