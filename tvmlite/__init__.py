"""A tensor compiler with Apache TVM's classic API."""
