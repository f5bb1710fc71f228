import pytest

from tests.support.sealed_browser import visit_sealed

pytestmark = pytest.mark.parametrize("browser", ["chromium", "firefox-esr"])


def test_the_written_policies_lock_the_browser_to_the_filter(tmp_path, models_folder, browser):
    assert visit_sealed(tmp_path, models_folder, browser, "locked") == {"adult": "403"}


def test_a_trial_starts_the_proxy_filters_and_leaves_nothing(tmp_path, models_folder, browser):
    assert visit_sealed(tmp_path, models_folder, browser, "trial") == {"adult": "403", "left": []}
