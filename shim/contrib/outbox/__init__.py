"""The outbox: calls that are rows of the application's database until their transaction has committed.

`shim.contrib.sqlalchemy` and `shim.contrib.django_outbox` write the rows, and supply connections.
"""
