from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            name="Row",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("token", models.CharField(max_length=32, unique=True)),
                ("app", models.TextField()),
                ("task", models.TextField()),
                ("job_id", models.TextField()),
                ("line", models.CharField(db_index=True, max_length=32, null=True)),
                ("created_ms", models.BigIntegerField()),
                ("payload", models.TextField()),
                ("reason", models.TextField(null=True)),
            ],
            options={"db_table": "shim_outbox", "default_permissions": ()},
        ),
    )
