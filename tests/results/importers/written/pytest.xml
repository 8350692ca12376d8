<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="2" failures="6" skipped="0" tests="17" time="0.625" timestamp="2026-12-26T19:51:12.935381+00:00" hostname="ci">
<testcase classname="test_a" name="test_flaky" time="0.001" />
<testcase classname="test_a" name="test_flaky" time="0.001" />
<testcase classname="test_a" name="test_flaky" time="0.000" />
<testcase classname="test_a" name="test_broken" time="0.000" />
<testcase classname="test_a" name="test_broken" time="0.000"><failure message="assert 0">E   assert 0</failure></testcase>
<testcase classname="test_a" name="test_sub" time="0.008"><failure message="assert 0 == 1">E   assert 0 == 1</failure><failure message="assert 2 == 1">E   assert 2 == 1</failure><failure message="contains 2 failed subtests">contains 2 failed subtests</failure></testcase>
<testcase classname="test_a" name="test_subok" time="0.006" />
<testcase classname="test_a.TestU" name="test_u" time="0.002"><failure message="AssertionError: 1 == 1">E   AssertionError: 1 == 1</failure></testcase>
<testcase classname="test_a" name="test_td" time="0.000"><failure message="assert 0">E   assert 0</failure></testcase>
<testcase classname="test_a" name="test_td" time="0.000"><error message="failed on teardown with &quot;KeyError: 'x'&quot;">E   KeyError: 'x'</error></testcase>
<testcase classname="test_a" name="test_td_ok" time="0.000"><error message="failed on teardown with &quot;KeyError: 'x'&quot;">E   KeyError: 'x'</error></testcase>
<testcase classname="test_a" name="test_prop" time="0.000"><properties><property name="tone" value="4" /></properties></testcase>
<testcase time="0.000" /></testsuite></testsuites>