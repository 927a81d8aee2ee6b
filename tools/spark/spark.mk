# make test-spark: the job on a cluster of two executors on this machine.

SPARK_ENV ?= $(CONDA_ENVS)/spark

.PHONY: test-spark
test-spark: all
	tools/packaging/conda-env '$(SPARK_ENV)' pyspark pyarrow openjdk=17
	PYTHONPATH=tests SYMLITE_TEST_BUILD=$(abspath $(BUILD)) SYMLITE_TEST_SPARK='$(SPARK_ENV)' \
		$(PYTHON) -m pytest -q -s $(SPARK_TEST_FLAGS) tests/spark
