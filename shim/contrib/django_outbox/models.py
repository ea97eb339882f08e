from django.db import models

from shim.contrib.outbox.rows import TABLE


class Row(models.Model):
    """`shim.contrib.outbox.rows` describes the columns."""

    id = models.BigAutoField(primary_key=True)
    token = models.CharField(max_length=32, unique=True)
    app = models.TextField()
    task = models.TextField()
    job_id = models.TextField()
    line = models.CharField(max_length=32, null=True, db_index=True)
    created_ms = models.BigIntegerField()
    payload = models.TextField()
    reason = models.TextField(null=True)

    class Meta:
        db_table = TABLE
        default_permissions = ()
