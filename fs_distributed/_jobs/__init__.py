"""Jobs from path to path: tables in and out, publishing, the counts store and the report."""
