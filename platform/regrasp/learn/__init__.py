"""Models of format 1 name `regrasp.learn.pyfunc` as their MLflow loader. Nothing else is here."""
