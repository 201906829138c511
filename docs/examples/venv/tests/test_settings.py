import unittest

import tomli


class Settings(unittest.TestCase):
    def test_a_number_is_read(self):
        self.assertEqual(tomli.loads("cpus = 4"), {"cpus": 4})
